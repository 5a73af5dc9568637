"""The engine `check`, which tests that results are right and that the code keeps to ctexp.h."""
