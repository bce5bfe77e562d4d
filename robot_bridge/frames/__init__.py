"""Other people's joint zeros, joint directions and base poses, and how they become ours."""
