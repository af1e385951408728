# pasca search GRAPH --space examples/space.yaml
# Fields that are left out keep the values of the base, which is default or paper.
base: default
pre_steps: {min: 1, max: 4}
message_aggregator: [mean, concat, adaptive]
transform_steps: 2
learning_rate: [0.005, 0.02]
