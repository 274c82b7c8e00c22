# The bundled hospital over ROS 2, with a namespace for each robot: /ada, /bob, /cyd and /dot.
# Each runs Nav2, and has services of its own for the lift, its tray and its charger.
include: hospital
world:
  kind: ros
  tables:
    spots:                        # in the map of each room's floor
      lobby: {x: 0, y: 0}
      kitchen: {x: -16, y: 0}
      laundry: {x: -32, y: 0}
      pharmacy: {x: 16, y: 0}
      clinic: {x: 32, y: 0}
      landing: {x: 0, y: 0}
      lab: {x: -16, y: 0}
      station: {x: 16, y: 0}
      ward_1: {x: 16, y: 16}
      ward_2: {x: 32, y: 0}
      ward_3: {x: 16, y: -16}
  skills:
    drive:
      params: [who, a, b]
      action: /$(who)/navigate_to_pose
      type: nav2_msgs/action/NavigateToPose
      fields:
        pose.header.frame_id: map
        pose.pose.position: $(spots[b])
    ride:
      params: [who, which, a, b]
      service: /$(who)/ride_to_$(b)
      type: std_srvs/srv/Trigger
      answer_within: 30
    load:
      params: [who, what, to, where]
      service: /$(who)/load
      type: std_srvs/srv/Trigger
      answer_within: 30
    unload:
      params: [who, what, to, where]
      service: /$(who)/unload
      type: std_srvs/srv/Trigger
      answer_within: 30
    charge:
      params: [who, where]
      service: /$(who)/charge
      type: std_srvs/srv/Trigger
      answer_within: 90
  topics:
    /$(who)/odom:                 # a robot that falls silent is isolated, and the others take its orders
      params: {who: robot}
      type: nav_msgs/msg/Odometry
      stale_after: 2
