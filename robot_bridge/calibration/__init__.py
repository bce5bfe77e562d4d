"""What ties encoder counts to joint angles: the model, its files, finding it and checking it."""
