image: room.pgm
resolution: 0.1
origin: [0, 0, 0]
occupied_thresh: 0.65
free_thresh: 0.196
negate: 0
