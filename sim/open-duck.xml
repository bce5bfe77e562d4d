<!--
  Open Duck Mini v2 on a floor. The trunk's frame is x forward, y left, z up.
  Link names, frames, masses, inertias and the stock servo values are the figures published in
  apirrone/Open_Duck_Playground (f82b5e7), for a design under Apache-2.0. The boxes follow its parts' outlines.
-->
<mujoco model="open-duck">
  <compiler angle="radian"/>
  <option timestep="0.002" iterations="100" ls_iterations="50">
    <flag eulerdamp="disable"/>
  </option>

  <default>
    <joint axis="0 0 1" damping="0.56" frictionloss="0.068" armature="0.027"/>
    <position kp="13.37" forcerange="-3.23 3.23" inheritrange="1"/>
    <!-- Shapes meet the floor but not each other, as in the model that the published gaits were trained on. -->
    <geom type="box" contype="0" conaffinity="1" rgba="0.92 0.92 0.9 1"/>
    <site group="3"/>
    <default class="sole">
      <!-- Only the flat of the sole: the bevel around it meets the floor once the foot has tipped by 35 degrees. -->
      <geom rgba="0.95 0.6 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 2" dir="0 0 -1" directional="true"/>
    <geom name="floor" type="plane" size="0 0 0.05" contype="1" conaffinity="0" priority="1" friction="0.6"
          rgba="0.55 0.6 0.65 1"/>
    <body name="trunk_assembly" pos="0 0 0.1669">
      <inertial mass="0.698526" pos="-0.048326 -0.0001 0.038497"
                fullinertia="1.677e-3 3.445e-3 2.926e-3 -1.317e-5 -3.250e-5 -2.156e-6"/>
      <freejoint name="floating_base"/>
      <geom name="trunk" pos="-0.054 0 0.039" size="0.1 0.055 0.069"/>
      <site name="imu" pos="-0.08 0 0.05"/>
      <site name="payload" pos="-0.05 0 0.108"/>
      <body name="hip_roll_assembly" pos="-0.019 0.035 0.045941">
        <joint name="left_hip_yaw" range="-0.523599 0.523599"/>
        <inertial mass="0.06648" pos="0.000795 -0.000005 -0.03306"
                  fullinertia="2.444e-5 2.818e-5 1.427e-5 2.357e-9 -3.811e-7 -7.500e-9"/>
        <body name="left_roll_to_pitch_assembly" pos="0.01905 0 -0.046015" quat="1 -1 -1 1">
          <joint name="left_hip_roll" range="-0.436332 0.436332"/>
          <inertial mass="0.07516" pos="0.050804 -0.000411 0.02047"
                    fullinertia="2.523e-5 4.139e-5 2.813e-5 1.221e-7 -5.905e-7 -1.075e-7"/>
          <body name="knee_and_ankle_assembly" pos="0.07415 0 0.03511" quat="0 1 0 -1">
            <joint name="left_hip_pitch" range="-1.22173 0.523599"/>
            <inertial mass="0.12407" pos="0.002534 -0.039064 0.010278"
                      fullinertia="2.114e-4 7.838e-5 2.256e-4 -2.687e-5 3.819e-6 2.080e-5"/>
            <geom name="left_thigh" pos="0 -0.0395 0.0185" size="0.015 0.0505 0.0225"/>
            <geom name="left_cover" pos="0.0125 -0.03 -0.007" size="0.0375 0.065 0.007"/>
            <body name="knee_and_ankle_assembly_2" pos="0 -0.07865 0.0001">
              <joint name="left_knee" range="-1.570796 1.570796"/>
              <inertial mass="0.07259" pos="0.000005 -0.057746 0.018114"
                        fullinertia="4.996e-5 1.873e-5 4.239e-5 1.038e-8 2.252e-9 8.810e-8"/>
              <geom name="left_shin" pos="0 -0.034 0.0185" size="0.015 0.045 0.0225"/>
              <body name="foot_assembly" pos="0 -0.07865 0.0001">
                <joint name="left_ankle" range="-1.570796 1.570796"/>
                <inertial mass="0.07524" pos="0.011072 -0.024661 0.019063"
                          fullinertia="1.875e-5 6.744e-5 6.061e-5 1.588e-6 -6.524e-9 5.674e-8"/>
                <geom name="left_foot" class="sole" pos="0.0145 -0.0348 0.01905" size="0.043 0.004 0.01055"/>
                <geom name="left_shoe" pos="0.012 -0.0145 0.0185" size="0.051 0.0145 0.0235"/>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="neck_pitch_assembly" pos="0.001 0.01915 0.090001" quat="1 1 0 0">
        <joint name="neck_pitch" range="-0.349066 1.134464"/>
        <inertial mass="0.06618" pos="-0.000006 0.049297 0.018179"
                  fullinertia="3.495e-5 1.702e-5 2.800e-5 8.756e-9 -2.156e-9 -1.852e-8"/>
        <geom name="neck" pos="0 0.0275 0.0185" size="0.015 0.0385 0.0225"/>
        <body name="head_pitch_to_yaw" pos="0 0.066 0">
          <joint name="head_pitch" range="-0.785398 0.785398"/>
          <inertial mass="0.0169378" pos="-0.007662 0.026015 0.018668"
                    fullinertia="9.430e-6 4.648e-6 8.029e-6 1.352e-6 3.059e-8 -8.428e-8"/>
          <body name="neck_yaw_assembly" pos="0 0.057 0.01905" quat="1 -1 0 0">
            <joint name="head_yaw" range="-2.792527 2.792527"/>
            <inertial mass="0.0918099" pos="0.004129 0.000004 -0.022283"
                      fullinertia="3.117e-5 6.949e-5 7.040e-5 4.294e-9 -4.413e-6 -3.820e-9"/>
            <body name="head_assembly" pos="0.04095 0 -0.01915" quat="1 0 -1 0">
              <joint name="head_roll" range="-0.523599 0.523599"/>
              <inertial mass="0.406607" pos="0.008154 -0.003908 0.022773"
                        fullinertia="2.446e-3 1.686e-3 1.080e-3 -2.024e-6 9.238e-5 -1.849e-5"/>
              <geom name="head" pos="0.01 0 0.041" size="0.03 0.09 0.1"/>
            </body>
          </body>
        </body>
      </body>
      <body name="hip_roll_assembly_2" pos="-0.019 -0.035 0.045941">
        <joint name="right_hip_yaw" range="-0.523599 0.523599"/>
        <inertial mass="0.06648" pos="0.000795 -0.000005 -0.03306"
                  fullinertia="2.444e-5 2.818e-5 1.427e-5 2.357e-9 -3.811e-7 -7.500e-9"/>
        <body name="right_roll_to_pitch_assembly" pos="0.01905 0 -0.046015" quat="1 -1 -1 1">
          <joint name="right_hip_roll" range="-0.436332 0.436332"/>
          <inertial mass="0.07516" pos="-0.050804 -0.000421 0.02047"
                    fullinertia="2.523e-5 4.139e-5 2.813e-5 -1.305e-7 5.905e-7 -9.134e-8"/>
          <body name="knee_and_ankle_assembly_3" pos="-0.07415 0 0.03511" quat="1 0 1 0">
            <joint name="right_hip_pitch" range="-0.523599 1.22173"/>
            <inertial mass="0.12407" pos="0.002534 0.039064 0.010809"
                      fullinertia="2.124e-4 7.933e-5 2.256e-4 2.687e-5 3.966e-6 -2.174e-5"/>
            <geom name="right_thigh" pos="0 0.0395 0.0185" size="0.015 0.0505 0.0225"/>
            <geom name="right_cover" pos="0.0125 0.03 -0.007" size="0.0375 0.065 0.007"/>
            <body name="knee_and_ankle_assembly_4" pos="0 0.07865 0.037" quat="0 1 0 0">
              <joint name="right_knee" range="-1.570796 1.570796"/>
              <inertial mass="0.07259" pos="0.000005 -0.057746 0.018114"
                        fullinertia="4.996e-5 1.873e-5 4.239e-5 1.038e-8 2.252e-9 8.810e-8"/>
              <geom name="right_shin" pos="0 -0.034 0.0185" size="0.015 0.045 0.0225"/>
              <body name="foot_assembly_2" pos="0 -0.07865 0.0001">
                <joint name="right_ankle" range="-1.570796 1.570796"/>
                <inertial mass="0.07524" pos="0.011072 -0.024661 0.019063"
                          fullinertia="1.875e-5 6.744e-5 6.061e-5 1.588e-6 -6.524e-9 5.674e-8"/>
                <geom name="right_foot" class="sole" pos="0.0145 -0.0348 0.01905" size="0.043 0.004 0.01055"/>
                <geom name="right_shoe" pos="0.012 -0.0145 0.0185" size="0.051 0.0145 0.0235"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="left_hip_yaw" joint="left_hip_yaw"/>
    <position name="left_hip_roll" joint="left_hip_roll"/>
    <position name="left_hip_pitch" joint="left_hip_pitch"/>
    <position name="left_knee" joint="left_knee"/>
    <position name="left_ankle" joint="left_ankle"/>
    <position name="neck_pitch" joint="neck_pitch"/>
    <position name="head_pitch" joint="head_pitch"/>
    <position name="head_yaw" joint="head_yaw"/>
    <position name="head_roll" joint="head_roll"/>
    <position name="right_hip_yaw" joint="right_hip_yaw"/>
    <position name="right_hip_roll" joint="right_hip_roll"/>
    <position name="right_hip_pitch" joint="right_hip_pitch"/>
    <position name="right_knee" joint="right_knee"/>
    <position name="right_ankle" joint="right_ankle"/>
  </actuator>

  <sensor>
    <gyro name="gyro" site="imu"/>
    <accelerometer name="accelerometer" site="imu"/>
    <framequat name="orientation" objtype="site" objname="imu"/>
  </sensor>

  <keyframe>
    <key name="home" qpos="0 0 0.1669  1 0 0 0  0.002 0.053 -0.63 1.368 -0.784  0 0 0 0  -0.003 -0.065 0.635 1.379 -0.796"
         ctrl="0.002 0.053 -0.63 1.368 -0.784  0 0 0 0  -0.003 -0.065 0.635 1.379 -0.796"/>
  </keyframe>
</mujoco>
