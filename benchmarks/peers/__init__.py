"""The programs that Nightcrew is measured beside."""
