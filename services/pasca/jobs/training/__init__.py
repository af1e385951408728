"""Training SGAP models on workers: what search and train jobs share."""
