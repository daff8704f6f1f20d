"""The demo: the main job from start to finish, on generated scenes."""
