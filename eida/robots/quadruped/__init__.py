"""Quadruped bodies, terrains and gaits, used by both MuJoCo and Isaac Lab."""
