<mujoco model="pendulum">
  <compiler angle="radian"/>
  <option timestep="0.002"/>
  <worldbody>
    <body name="arm" pos="0 0 0.3">
      <joint name="joint" axis="0 1 0" range="-3 3" damping="0.6" frictionloss="0.052" armature="0.028"/>
      <inertial pos="0 0 -0.15" mass="0.5" diaginertia="0.0003 0.0003 0.0003"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.15" size="0.006" contype="0" conaffinity="0"/>
      <geom type="cylinder" fromto="0 -0.01 -0.15 0 0.01 -0.15" size="0.035" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator>
    <position name="joint" joint="joint" kp="17.8" forcerange="-2.94 2.94" inheritrange="1"/>
  </actuator>
</mujoco>
