<launch>
  <arg name="scenario" description="A bundled name, or the path of a YAML file."/>
  <arg name="namespace" default=""/>
  <arg name="use_sim_time" default="false"/>
  <arg name="journal" default="auto" description="A file, auto for one under ROS_HOME, or none."/>
  <arg name="params_file" default="$(find-pkg-share habitree_ros)/config/executive.yaml"/>

  <!-- The timeout allows running skills to stop. The remappings select the tf topics in the robot's namespace. -->
  <let name="sigterm_timeout" value="10"/>
  <node pkg="habitree_ros" exec="executive" namespace="$(var namespace)" output="screen">
    <param from="$(var params_file)"/>
    <param name="scenario" value="$(var scenario)" type="str"/>
    <param name="journal" value="$(var journal)" type="str"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="/tf" to="tf"/>
    <remap from="/tf_static" to="tf_static"/>
  </node>
</launch>
