"""Multi-objective Bayesian optimisation over any space. `engine.Engine` is the way in."""
