"""Arms as LeRobot drives them: all of the plugin that needs no LeRobot."""
