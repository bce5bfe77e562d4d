<!--
  SO-101 follower arm on a table. Zero is the middle of each joint's range, as in LeRobot's calibration.
  Link names, frames, masses, inertias and the stock servo values are the figures published in
  TheRobotStudio/SO-ARM100 (fda892c, so101_new_calib.xml, Apache-2.0). The boxes follow its parts' outlines.
-->
<mujoco model="so101">
  <compiler angle="radian"/>
  <option timestep="0.002"/>

  <default>
    <joint axis="0 0 1" damping="0.6" frictionloss="0.052" armature="0.028"/>
    <position kp="998.22" kv="2.731" forcerange="-3.35 3.35" inheritrange="1"/>
    <geom type="box" rgba="1 0.82 0.12 1"/>
    <site group="3"/>
    <default class="servo">
      <geom rgba="0.15 0.15 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 2" dir="0 0 -1" directional="true"/>
    <geom name="floor" type="plane" size="1 1 0.05" priority="1" friction="0.6" rgba="0.75 0.78 0.8 1"/>
    <body name="base">
      <inertial mass="0.147" pos="0.013718 -0.000052 0.033484"
                fullinertia="1.147e-4 1.361e-4 1.304e-4 -4.598e-7 4.972e-6 9.753e-8"/>
      <geom name="base_plate" pos="0.021 0 0.0075" size="0.043 0.055 0.0075"/>
      <geom name="base_tower" pos="-0.0035 0 0.042" size="0.0275 0.025 0.027"/>
      <body name="shoulder" pos="0.038835 0 0.0624" quat="0 0 1 0">
        <joint name="shoulder_pan" range="-1.91986 1.91986"/>
        <inertial mass="0.100006" pos="-0.03076 -0.000017 -0.025271"
                  fullinertia="8.376e-5 8.104e-5 2.398e-5 7.555e-8 -1.163e-6 1.547e-7"/>
        <geom name="shoulder_bracket" pos="-0.0315 0 0.004" size="0.0185 0.026 0.042"/>
        <geom name="lift_servo" class="servo" pos="-0.0305 0 -0.051" size="0.0125 0.02 0.013"/>
        <body name="upper_arm" pos="-0.030399 -0.018278 -0.0542" quat="1 -1 -1 -1">
          <joint name="shoulder_lift" range="-1.74533 1.74533"/>
          <inertial mass="0.103" pos="-0.089847 -0.008382 0.018409"
                    fullinertia="4.080e-5 1.473e-4 1.425e-4 -1.978e-5 -4.030e-8 8.973e-9"/>
          <geom name="upper_arm" pos="-0.059 0 0.019" size="0.071 0.012 0.029"/>
          <geom name="elbow_servo" class="servo" pos="-0.1125 -0.025 0.0185" size="0.0125 0.013 0.0195"/>
          <body name="lower_arm" pos="-0.11257 -0.028 0" quat="1 0 0 1">
            <joint name="elbow_flex" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="-0.09807 0.003244 0.018283"
                      fullinertia="2.874e-5 1.598e-4 1.453e-4 7.412e-6 1.264e-6 -4.902e-8"/>
            <geom name="lower_arm" pos="-0.0395 0 0.019" size="0.0515 0.012 0.029"/>
            <geom name="flex_servo" class="servo" pos="-0.118 0.004 0.019" size="0.027 0.016 0.025"/>
            <body name="wrist" pos="-0.1349 0.0052 0" quat="1 0 0 -1">
              <joint name="wrist_flex" range="-1.65806 1.65806"/>
              <inertial mass="0.079" pos="-0.000103 -0.038614 0.028116"
                        fullinertia="3.683e-5 2.539e-5 2.100e-5 1.789e-8 -5.281e-8 3.641e-6"/>
              <geom name="wrist" pos="0 -0.0265 0.023" size="0.015 0.0365 0.029"/>
              <body name="gripper" pos="0 -0.0611 0.0181" quat="0.024345 -0.024345 1 1">
                <joint name="wrist_roll" range="-2.74385 2.84121"/>
                <inertial mass="0.087" pos="0.000214 0.000245 -0.025187"
                          fullinertia="2.751e-5 4.337e-5 3.451e-5 -3.352e-7 -5.735e-6 -5.178e-8"/>
                <geom name="palm" pos="-0.0025 0 -0.0185" size="0.0325 0.024 0.0185"/>
                <geom name="finger_root" pos="-0.0225 0 -0.0535" size="0.0105 0.01 0.0165"/>
                <geom name="finger_tip" pos="-0.0145 0 -0.087" size="0.0065 0.006 0.017"/>
                <site name="gripperframe" pos="-0.0079 -0.000218 -0.098127" quat="1 0 1 0"/>
                <!-- Where the usual wrist camera's mass sits, beside the palm. -->
                <site name="payload" pos="0 0.05 -0.03"/>
                <body name="moving_jaw_so101_v1" pos="0.0202 0.0188 -0.0234" quat="1 1 0 0">
                  <joint name="gripper" range="-0.17453 1.74533"/>
                  <inertial mass="0.012" pos="-0.001575 -0.030024 0.019276"
                            fullinertia="6.614e-6 1.890e-6 5.287e-6 -3.198e-7 -5.907e-9 -1.099e-7"/>
                  <geom name="jaw_root" pos="0 -0.006 0.019" size="0.01 0.016 0.024"/>
                  <geom name="jaw_tip" pos="-0.004 -0.052 0.019" size="0.008 0.03 0.007"/>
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
