# An arm under ros2_control's joint trajectory controller. Joint states confirm the effect of each move.
types: [posture]
objects: {rest: posture, raised: posture, left: posture, right: posture}
facts:
  is_in: {where: posture}
actions:
  move:
    params: {there: posture}
    effect: is_in(there)
    duration: 2
    skill: move_arm(there, 2)
procedures:
  wave:
    do:
      - move(raised)
      - loop: 2
        do: move(left), move(right)
      - move(rest)
mission: wave

world:
  kind: ros
  tables:
    joints: [shoulder, elbow, wrist]
    angles:
      rest: [0, 0, 0]
      raised: [1.2, 0.8, 0]
      left: [1.2, 0.8, 0.6]
      right: [1.2, 0.8, -0.6]
  skills:
    move_arm:
      params: posture, seconds
      action: joint_trajectory_controller/follow_joint_trajectory
      type: control_msgs/action/FollowJointTrajectory
      fields:
        trajectory.joint_names: $(joints)
        trajectory.points:
          - positions: $(angles[posture])
            time_from_start: $(seconds)
  topics:
    joint_states:
      type: sensor_msgs/msg/JointState
      stale_after: 0.5
      facts:
        is_in(?posture): >
          all(abs(msg.position[index(msg.name, joint)] - angles[posture][index(joints, joint)]) < 0.05
              for joint in joints)
