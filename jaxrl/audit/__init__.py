"""Compare predicted values with what really follows."""
