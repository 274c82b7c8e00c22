# `fetch-coffee` on any robot that runs Nav2. The poses in `spots` are in its map frame.
include: fetch-coffee
values:
  battery: {who: robot}
world:
  kind: ros
  tables:
    spots:
      dock: {x: 0, y: 0, yaw: 3.14}
      kitchen: {x: 4, y: 0, yaw: 0}
      office: {x: 0.6, y: 5, yaw: 1.57}
  skills:
    drive_to:
      params: place
      action: navigate_to_pose
      type: nav2_msgs/action/NavigateToPose
      fields:
        pose.header.frame_id: map
        pose.pose.position.x: $(spots[place].x)
        pose.pose.position.y: $(spots[place].y)
        pose.pose.orientation: $(quaternion(spots[place].yaw))
    take:
      params: who, what, where
      service: tray/load
      type: std_srvs/srv/Trigger
      answer_within: 20
    hand_over:
      params: giver, taker, what, where
      topic: speech
      type: std_msgs/msg/String
      fields:
        data: Here is your $(what).
  topics:
    amcl_pose:
      type: geometry_msgs/msg/PoseWithCovarianceStamped
      facts:
        at(turtle, ?place): >
          hypot(msg.pose.pose.position.x - spots[place].x, msg.pose.pose.position.y - spots[place].y) < 0.6
    battery_state:
      type: sensor_msgs/msg/BatteryState
      facts:
        # BatteryState defines 0 to 1, but a TurtleBot 3 publishes 0 to 100.
        battery(turtle): msg.percentage if msg.percentage > 1 else 100 * msg.percentage
    alarm:
      type: std_msgs/msg/Bool
      facts:
        alarm: msg.data
