apiVersion: v2
name: pasca
description: Architecture search for scalable graph neural networks, with Ray workers and sharded Redis
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
