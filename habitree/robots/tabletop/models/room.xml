<!-- Empty scene. Collision bits (contype): 1 robot, 2 floor and furniture, 4 boxes, 8 human. -->
<mujoco model="room">
  <compiler angle="radian"/>
  <!-- Elliptic cones with a high impratio prevent a grasped box from slipping out of the fingers. -->
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10" tolerance="1e-6"/>
  <size memory="8M"/>
  <statistic extent="3" center="0 0 0.5"/>
  <visual>
    <headlight ambient="0.42 0.42 0.42" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <quality shadowsize="2048" offsamples="4"/>
    <global fovy="35"/>
    <map shadowclip="0.9"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="0.9 0.92 0.94" rgb2="0.9 0.92 0.94" width="8" height="48"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.84 0.86 0.89" rgb2="0.8 0.82 0.86" width="64" height="64"/>
    <material name="tiles" texture="tiles" texrepeat="1 1" texuniform="true" specular="0"/>
  </asset>
  <default>
    <geom type="box" contype="2" conaffinity="0" friction="0.5"/>
    <default class="box"><geom contype="4" conaffinity="6" mass="0.1"/></default>
    <default class="paint"><geom contype="0"/></default>
  </default>
  <worldbody>
    <light directional="true" pos="-0.8 -1.4 4" dir="0.2 0.35 -1" diffuse="0.42 0.41 0.39" specular="0.1 0.1 0.1"/>
    <geom name="floor" type="plane" size="20 20 0.5" material="tiles"/>
  </worldbody>
</mujoco>
