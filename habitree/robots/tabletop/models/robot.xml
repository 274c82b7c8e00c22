<!-- A six-joint arm with a parallel gripper, on a holonomic base, facing +x.
     The fingers open along the x axis of the site `grip`, which is the centre of a grasped box. -->
<mujoco model="robot">
  <compiler angle="radian"/>
  <default>
    <joint armature="0.1"/>
    <geom contype="1" conaffinity="14" density="500" rgba="0.93 0.94 0.96 1"/>
    <default class="trim"><geom contype="0" conaffinity="0" density="0" rgba="0.16 0.18 0.22 1"/></default>
    <default class="cap"><geom type="cylinder" contype="0" conaffinity="0" density="0" rgba="0.98 0.5 0.12 1"/></default>
    <!-- Bounding geoms around the links and a grasped box, used to measure the separation from the human. -->
    <default class="guard"><geom type="capsule" contype="0" conaffinity="0" density="0" group="3"/></default>
    <default class="finger">
      <joint type="slide" range="0 0.055" armature="0.3"/>
      <geom type="box" size="0.005 0.012 0.036" friction="1.2" priority="1" solref="0.01" rgba="0.16 0.18 0.22 1"/>
    </default>
  </default>
  <worldbody>
    <body name="base" gravcomp="1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="heading"/>
      <geom type="cylinder" size="0.24 0.11" pos="0 0 0.14" mass="40"/>
      <geom class="trim" type="cylinder" size="0.25 0.025" pos="0 0 0.04"/>
      <geom class="cap" size="0.243 0.012" pos="0 0 0.2"/>
      <geom class="trim" type="box" size="0.03 0.06 0.018" pos="0.215 0 0.13"/>
      <geom type="capsule" size="0.075" fromto="0 0 0.25 0 0 0.58"/>
      <geom class="trim" type="cylinder" size="0.08 0.03" pos="0 0 0.62"/>
      <geom class="guard" size="0.26" fromto="0 0 0 0 0 0.25"/>
      <geom class="guard" size="0.11" fromto="0 0 0.25 0 0 0.75"/>
      <body name="turret" pos="0 0 0.75" gravcomp="1">
        <joint name="pan" range="-2.4 2.4"/>
        <geom type="capsule" size="0.068" fromto="0 0 -0.08 0 0 0"/>
        <body name="upper_arm" gravcomp="1">
          <joint name="shoulder" axis="0 1 0" range="-2.3 0.7"/>
          <geom type="capsule" size="0.045" fromto="0 0 0 0.54 0 0"/>
          <geom class="cap" size="0.058" fromto="0 -0.078 0 0 0.078 0"/>
          <geom class="guard" size="0.05" fromto="0 0 0 0.54 0 0"/>
          <body name="forearm" pos="0.54 0 0" gravcomp="1">
            <joint name="elbow" axis="0 1 0" range="0.15 2.7"/>
            <geom type="capsule" size="0.032" fromto="0 0 0 0.54 0 0"/>
            <geom class="cap" size="0.05" fromto="0 -0.055 0 0 0.055 0"/>
            <geom class="guard" size="0.075" fromto="0 0 0 0.54 0 0"/>
            <body name="wrist" pos="0.54 0 0" gravcomp="1">
              <joint name="wrist_pitch" axis="0 1 0" range="-2 1"/>
              <joint name="wrist_roll" axis="1 0 0" range="-1 1"/>
              <geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.07"/>
              <geom class="cap" size="0.036" fromto="0 -0.04 0 0 0.04 0"/>
              <body name="hand" pos="0 0 -0.2" gravcomp="1">
                <joint name="wrist_turn" range="-2.8 2.8"/>
                <site name="grip" group="3"/>
                <geom class="trim" type="cylinder" size="0.031 0.012" pos="0 0 0.102"/>
                <geom type="box" size="0.066 0.022 0.017" pos="0 0 0.074"/>
                <geom class="guard" size="0.075" fromto="0 0 0 0 0 0.2"/>
                <body name="left" gravcomp="1" childclass="finger">
                  <joint name="left" axis="1 0 0"/>
                  <geom name="left" pos="0.005 0 0.021"/>
                </body>
                <body name="right" gravcomp="1" childclass="finger">
                  <joint name="right" axis="-1 0 0"/>
                  <geom name="right" pos="-0.005 0 0.021"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <!-- Each control is a velocity, integrated into the set point of a position servo. Zero holds the position. -->
  <actuator>
    <intvelocity joint="x" kp="60000" kv="3600" actrange="-100 100" forcerange="-900 900"/>
    <intvelocity joint="y" kp="60000" kv="3600" actrange="-100 100" forcerange="-900 900"/>
    <intvelocity joint="heading" kp="8000" kv="480" actrange="-1e6 1e6" forcerange="-300 300"/>
    <intvelocity joint="pan" kp="6000" kv="240" inheritrange="1" forcerange="-150 150"/>
    <intvelocity joint="shoulder" kp="6000" kv="240" inheritrange="1" forcerange="-150 150"/>
    <intvelocity joint="elbow" kp="3000" kv="120" inheritrange="1" forcerange="-80 80"/>
    <intvelocity joint="wrist_pitch" kp="600" kv="24" inheritrange="1" forcerange="-30 30"/>
    <intvelocity joint="wrist_roll" kp="600" kv="24" inheritrange="1" forcerange="-30 30"/>
    <intvelocity joint="wrist_turn" kp="600" kv="24" inheritrange="1" forcerange="-30 30"/>
    <position joint="left" kp="500" kv="50"/>
    <position joint="right" kp="500" kv="50"/>
  </actuator>
  <custom><numeric name="posture" data="0 -1.7 2 -0.3 0 0"/></custom>
</mujoco>
