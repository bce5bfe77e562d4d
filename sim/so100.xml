<!--
  SO-100 follower arm on a table. Zero is the middle of each joint's range, as in LeRobot's calibration, and angles and
  coordinates mean what they do on the SO-101. Link names, frames, masses and inertias are the figures published in
  TheRobotStudio/SO-ARM100 (so_arm100.urdf, Apache-2.0), turned to those zeros. The stock servo values are those that it
  publishes for the SO-101. The boxes follow the outlines of its parts.
-->
<mujoco model="so100">
  <compiler angle="radian"/>
  <option timestep="0.002"/>

  <default>
    <joint axis="1 0 0" damping="0.6" frictionloss="0.052" armature="0.028"/>
    <position kp="998.22" kv="2.731" forcerange="-3.35 3.35" inheritrange="1"/>
    <geom type="box" rgba="1 0.45 0.1 1"/>
    <site group="3"/>
    <default class="servo">
      <geom rgba="0.15 0.15 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 2" dir="0 0 -1" directional="true"/>
    <geom name="floor" type="plane" size="1 1 0.05" priority="1" friction="0.6" rgba="0.75 0.78 0.8 1"/>
    <body name="base" pos="-0.006365 0 0" quat="1 0 0 1">
      <inertial mass="1" pos="0 0 0" diaginertia="0.01 0.01 0.01"/>
      <geom name="base_plate" pos="0 -0.0275 0.0075" size="0.055 0.0435 0.0075"/>
      <geom name="base_tower" pos="0 -0.003 0.049" size="0.0255 0.028 0.034"/>
      <body name="shoulder" pos="0 -0.0452 0.0165" quat="1 1 0 0">
        <joint name="shoulder_pan" axis="0 -1 0" range="-2 2"/>
        <inertial mass="0.119226" pos="-0.000091 0.059097 0.031089" diaginertia="5.943e-5 5.900e-5 3.137e-5"/>
        <geom name="shoulder_bracket" pos="0 0.045 0.0325" size="0.026 0.045 0.0185"/>
        <geom name="lift_servo" class="servo" pos="0 0.1015 0.0305" size="0.02 0.0115 0.0125"/>
        <body name="upper_arm" pos="0 0.1025 0.0306">
          <joint name="shoulder_lift" range="-1.7 1.7"/>
          <inertial mass="0.162409" pos="-0.000017 0.07018 0.003105" diaginertia="2.133e-4 1.672e-4 7.015e-5"/>
          <geom name="upper_arm" pos="0 0.059 0" size="0.035 0.071 0.012"/>
          <geom name="elbow_servo" class="servo" pos="0 0.1125 0.025" size="0.025 0.0125 0.013"/>
          <body name="lower_arm" pos="0 0.11257 0.028">
            <joint name="elbow_flex" range="-1.5708 1.5708"/>
            <inertial mass="0.147968" pos="-0.003396 0.001378 0.076801" diaginertia="1.388e-4 1.077e-4 4.842e-5"/>
            <geom name="lower_arm" pos="-0.005 0 0.0395" size="0.03 0.012 0.0515"/>
            <geom name="flex_servo" class="servo" pos="0 0.0035 0.118" size="0.026 0.0185 0.027"/>
            <body name="wrist" pos="0 0.0052 0.1349" quat="1 -1 0 0">
              <joint name="wrist_flex" range="-1.77 1.77"/>
              <inertial mass="0.066132" pos="-0.008527 -0.035228 -0.000023" diaginertia="3.454e-5 2.390e-5 1.947e-5"/>
              <geom name="wrist" pos="-0.0035 -0.0255 0" size="0.0315 0.0375 0.016"/>
              <body name="gripper" pos="0 -0.0601 0" euler="0 1.52213 0">
                <joint name="wrist_roll" axis="0 1 0" range="-2.79 2.79"/>
                <inertial mass="0.092986" pos="0.005524 -0.028017 0.000484" diaginertia="5.031e-5 4.641e-5 2.730e-5"/>
                <geom name="palm" pos="0.0025 -0.02 0" size="0.0325 0.02 0.024"/>
                <geom name="finger_root" pos="0.0235 -0.056 0" size="0.0115 0.016 0.011"/>
                <geom name="finger_tip" pos="0.0155 -0.089 0" size="0.0075 0.017 0.007"/>
                <site name="gripperframe" pos="0.008 -0.0989 -0.0004" quat="0.5 0.5 -0.5 -0.5"/>
                <!-- Where the usual wrist camera's mass sits, beside the palm. -->
                <site name="payload" pos="0.0001 -0.0308 0.0498"/>
                <body name="jaw" pos="-0.0202 -0.0244 0" quat="0 0 1 0">
                  <joint name="gripper" axis="0 0 1" range="-0.2 2"/>
                  <inertial mass="0.020244" pos="-0.001617 -0.030347 0.00045" diaginertia="1.113e-5 8.997e-6 2.995e-6"/>
                  <geom name="jaw_root" pos="0 -0.0075 0" size="0.01 0.0175 0.024"/>
                  <geom name="jaw_tip" pos="-0.0035 -0.0535 0" size="0.0085 0.0285 0.008"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <contact>
    <!-- MuJoCo spares a link and its parent, unless the parent is fixed to the world. -->
    <exclude body1="base" body2="shoulder"/>
  </contact>

  <actuator>
    <position name="shoulder_pan" joint="shoulder_pan"/>
    <position name="shoulder_lift" joint="shoulder_lift"/>
    <position name="elbow_flex" joint="elbow_flex"/>
    <position name="wrist_flex" joint="wrist_flex"/>
    <position name="wrist_roll" joint="wrist_roll"/>
    <position name="gripper" joint="gripper"/>
  </actuator>
</mujoco>
