"""Other evaluators, written as their users write them. Each prints its steps and IPS as JSON."""
