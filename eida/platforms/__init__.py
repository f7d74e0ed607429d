"""Platforms: robot descriptions, each in one TOML file."""

from eida.platforms.platform import Platform, load_platform

__all__ = ["Platform", "load_platform"]
