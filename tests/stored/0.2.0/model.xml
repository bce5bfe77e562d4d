<mujoco model="pendulum">
  <compiler angle="radian"/>

  <worldbody>
    <body name="arm" pos="0 0 0.3">
      <inertial pos="0 0 -0.15" mass="0.5" diaginertia="0.0003 0.0003 0.0003"/>
      <joint name="joint" solreffriction="0.004" solimpfriction="0.9999 0.9999" range="-3 3" armature="0.0363712" damping="1.23272" frictionloss="0.244841" axis="0 1 0"/>
      <geom size="0.006 0.075" pos="0 0 -0.075" type="capsule" contype="0" conaffinity="0"/>
      <geom size="0.035 0.01" pos="0 0 -0.15" quat="0.707107 0.707107 0 0" type="cylinder" contype="0" conaffinity="0"/>
    </body>
  </worldbody>

  <actuator>
    <general name="joint" joint="joint" nsample="6" interp="linear" delay="0.00403664" ctrlrange="-3 3" forcelimited="true" forcerange="-6.27937 6.27937" input="pos" biastype="affine" gainprm="17.4026" biasprm="0 -17.4026"/>
  </actuator>
</mujoco>
