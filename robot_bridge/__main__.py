from robot_bridge.cli.app import main

main()
