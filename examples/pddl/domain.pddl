; Robots carry supplies between the rooms of a ward. A room has light if a chain of cables links it to the generator.
(define (domain ward)
  (:requirements :adl :derived-predicates :durative-actions :numeric-fluents)
  (:types courier room supply)
  (:predicates
    (at ?c - courier ?r - room) (idle ?c - courier) (holds ?c - courier ?s - supply) (lies ?s - supply ?r - room)
    (generator ?r - room) (socket ?from ?to - room) (cable ?from ?to - room) (lit ?r - room))
  (:functions (distance ?from ?to - room))

  (:derived (lit ?r - room)
    (or (generator ?r) (exists (?other - room) (and (cable ?other ?r) (lit ?other)))))

  (:durative-action move
    :parameters (?c - courier ?from ?to - room)
    :duration (= ?duration (* 2 (distance ?from ?to)))
    :condition (and (at start (at ?c ?from)) (at start (idle ?c)) (over all (lit ?to)))
    :effect (and (at start (not (at ?c ?from))) (at start (not (idle ?c))) (at end (at ?c ?to)) (at end (idle ?c))))

  (:action plug
    :parameters (?c - courier ?from ?to - room)
    :precondition (and (at ?c ?from) (socket ?from ?to))
    :effect (cable ?from ?to))

  (:action pick
    :parameters (?c - courier ?s - supply ?r - room)
    :precondition (and (at ?c ?r) (lies ?s ?r) (forall (?other - supply) (not (holds ?c ?other))))
    :effect (and (not (lies ?s ?r)) (holds ?c ?s)))

  (:action drop
    :parameters (?c - courier ?s - supply ?r - room)
    :precondition (and (at ?c ?r) (holds ?c ?s))
    :effect (and (not (holds ?c ?s)) (lies ?s ?r))))
