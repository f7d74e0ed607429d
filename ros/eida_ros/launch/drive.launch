<launch>
  <!-- ROS 1. Launching confirms motion: the robot moves as soon as it has a goal. -->
  <arg name="policy" doc="The absolute path of a file of `eida export`, or `shipped`"/>
  <arg name="namespace" default="/"/>
  <arg name="options" default="" doc="More options of `eida drive`"/>
  <arg name="eida" default="eida" doc="The program, if it is not on the PATH"/>

  <node pkg="eida_ros" type="drive" name="eida" ns="$(arg namespace)" output="screen" required="true"
        args="'$(arg policy)' --yes $(arg options)">
    <env name="EIDA" value="$(arg eida)"/>
  </node>
</launch>
