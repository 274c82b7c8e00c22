# An alarm on the way to the office triggers make_way, which preempts the mission. The mission then resumes.
include: fetch-coffee

world:
  script:
    - {at: 30, tell: alarm()}
    - {at: 100, tell: not alarm()}
