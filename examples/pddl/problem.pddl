(define (problem linen) (:domain ward)
  (:objects rosie - courier store hall bedroom - room linen - supply)
  (:init
    (at rosie store) (idle rosie) (lies linen store)
    (generator store) (cable store hall) (socket hall bedroom)
    (= (distance store hall) 5) (= (distance hall store) 5)
    (= (distance hall bedroom) 3) (= (distance bedroom hall) 3))
  (:goal (lies linen bedroom)))
