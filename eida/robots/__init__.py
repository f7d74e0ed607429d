"""Robots: objects that execute body twists and report their motion."""
