# Any scenario key may also be set here, and overrides the scenario file.
/**/habitree:
  ros__parameters:
    seed: 0
    autostart: true      # configure and activate at start-up, without a lifecycle manager
    paused: false        # wait for ~/resume before anything moves
    give_up_after: 30.0  # seconds for which a critical health check may fail before the run ends
    memory: ""           # the file in which learnt state is stored
    record: ""           # an MCAP file, for `habitree view`
    view: false          # serve the browser viewer, at `host` and `port`
    control: false       # also let its page change the run, with the token that is printed
    executive:
      stay: true         # keep running after the mission, to accept tasks and facts
