<?xml version="1.0"?>
<package format="2">
  <name>eida_ros</name>
  <version>1.0.0</version>
  <description>Launch files for `eida drive`. Nothing needs building.</description>
  <maintainer email="eida@example.org">eida</maintainer>
  <license>MIT</license>
</package>
