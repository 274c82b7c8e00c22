<launch>
  <arg name="scenario" description="A YAML file whose world has `kind: ros` and a `robot`."/>
  <arg name="namespace" default=""/>
  <arg name="speed" default="1.0" description="The simulator's maximum real-time factor."/>

  <node pkg="habitree_ros" exec="simulator" namespace="$(var namespace)" output="screen">
    <param name="scenario" value="$(var scenario)" type="str"/>
    <param name="speed" value="$(var speed)" type="float"/>
    <remap from="/tf" to="tf"/>
  </node>
  <include file="$(dirname)/executive.launch.xml">
    <arg name="scenario" value="$(var scenario)"/>
    <arg name="use_sim_time" value="true"/>
  </include>
</launch>
