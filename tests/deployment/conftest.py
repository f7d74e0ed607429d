from tests.ros.conftest import shipped

__all__ = ["shipped"]
