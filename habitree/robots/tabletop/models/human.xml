<!-- Human with a planar base, a hip joint and a two-finger right hand, facing +x.
     The fingers point along the x axis of the site `grip`, and open along its y axis. -->
<mujoco model="human">
  <compiler angle="radian"/>
  <default>
    <joint armature="0.1"/>
    <geom type="capsule" contype="8" conaffinity="0" density="400" rgba="0.13 0.55 0.56 1"/>
    <default class="trousers"><geom rgba="0.2 0.25 0.38 1"/></default>
    <default class="skin"><geom rgba="0.85 0.64 0.5 1"/></default>
    <default class="dark"><geom type="sphere" contype="0" density="0" rgba="0.2 0.14 0.11 1"/></default>
    <default class="guard"><geom contype="0" density="0" group="3"/></default>
    <default class="finger">
      <joint type="slide" range="0 0.055" armature="0.3"/>
      <geom type="box" size="0.052 0.006 0.014" conaffinity="6" friction="1.2" priority="1" solref="0.01"
            rgba="0.85 0.64 0.5 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base" gravcomp="1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading"/>
      <geom class="trousers" size="0.068" fromto="0 0.08 0.11 0 0.072 0.82"/>
      <geom class="trousers" size="0.068" fromto="0 -0.08 0.11 0 -0.072 0.82"/>
      <geom class="trousers" size="0.1" fromto="0 -0.05 0.85 0 0.05 0.85"/>
      <geom class="dark" type="capsule" size="0.045" fromto="-0.03 0.085 0.045 0.11 0.095 0.045"/>
      <geom class="dark" type="capsule" size="0.045" fromto="-0.03 -0.085 0.045 0.11 -0.095 0.045"/>
      <geom class="guard" size="0.19" fromto="0 0 0 0 0 0.85"/>
      <body name="trunk" pos="0 0 0.87" gravcomp="1">
        <joint name="lean" axis="0 1 0" range="-0.05 0.8"/>
        <geom size="0.105" fromto="0 0.045 0.08 0 0.06 0.38"/>
        <geom size="0.105" fromto="0 -0.045 0.08 0 -0.06 0.38"/>
        <geom size="0.06" fromto="0 -0.17 0.44 0 0.17 0.44"/>
        <geom size="0.045" fromto="0 0.2 0.43 -0.01 0.215 0.15"/>
        <geom class="skin" size="0.034" fromto="-0.01 0.215 0.15 0.04 0.2 -0.13"/>
        <geom class="skin" size="0.042" fromto="0 0 0.48 0 0 0.58"/>
        <geom class="skin" type="sphere" size="0.1" pos="0.01 0 0.65"/>
        <geom class="dark" size="0.103" pos="-0.008 0 0.668"/>
        <geom class="dark" size="0.011" pos="0.1 0.035 0.655"/>
        <geom class="dark" size="0.011" pos="0.1 -0.035 0.655"/>
        <geom class="guard" size="0.265" fromto="0 0 -0.1 0 0 0.52"/>
        <body name="upper_arm" pos="0 -0.2 0.43" gravcomp="1">
          <joint name="pan" range="-1.5 1.9"/>
          <joint name="shoulder" axis="0 1 0" range="-0.8 2.6"/>
          <geom size="0.045" fromto="0 0 0 0.31 0 0"/>
          <geom class="guard" size="0.05" fromto="0 0 0 0.31 0 0"/>
          <body name="forearm" pos="0.31 0 0" gravcomp="1">
            <joint name="elbow" axis="0 1 0" range="-2.5 -0.15"/>
            <geom class="skin" size="0.031" fromto="0 0 0 0.3 0 0"/>
            <geom class="guard" size="0.035" fromto="0 0 0 0.3 0 0"/>
            <body name="hand" pos="0.31 0 0" gravcomp="1">
              <joint name="wrist_pitch" axis="0 1 0" range="-1.9 1"/>
              <joint name="wrist_roll" axis="1 0 0" range="-1.2 1.2"/>
              <joint name="wrist_turn" range="-1.9 1.9"/>
              <site name="grip" pos="0.13 0 0" group="3"/>
              <geom class="skin" size="0.019" fromto="0.028 -0.04 0 0.028 0.04 0" conaffinity="6"/>
              <geom class="guard" size="0.08" fromto="0.03 0 0 0.13 0 0"/>
              <body name="left" pos="0.13 0 0" gravcomp="1" childclass="finger">
                <joint name="left" axis="0 1 0"/>
                <geom name="left" pos="-0.04 0.006 0"/>
              </body>
              <body name="right" pos="0.13 0 0" gravcomp="1" childclass="finger">
                <joint name="right" axis="0 -1 0"/>
                <geom name="right" pos="-0.04 -0.006 0"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <intvelocity joint="x" kp="60000" kv="3600" actrange="-100 100"/>
    <intvelocity joint="y" kp="60000" kv="3600" actrange="-100 100"/>
    <intvelocity joint="heading" kp="8000" kv="480" actrange="-1e6 1e6"/>
    <intvelocity joint="lean" kp="8000" kv="320" inheritrange="1"/>
    <intvelocity joint="pan" kp="2000" kv="80" inheritrange="1"/>
    <intvelocity joint="shoulder" kp="2000" kv="80" inheritrange="1"/>
    <intvelocity joint="elbow" kp="2000" kv="80" inheritrange="1"/>
    <intvelocity joint="wrist_pitch" kp="600" kv="24" inheritrange="1"/>
    <intvelocity joint="wrist_roll" kp="600" kv="24" inheritrange="1"/>
    <intvelocity joint="wrist_turn" kp="600" kv="24" inheritrange="1"/>
    <position joint="left" kp="500" kv="50"/>
    <position joint="right" kp="500" kv="50"/>
  </actuator>
  <custom><numeric name="posture" data="0 0 1.6 -1.3 -0.3 0 0"/></custom>
</mujoco>
