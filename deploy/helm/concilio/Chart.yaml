apiVersion: v2
name: concilio
description: Councils of models for decisions that someone must later defend.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
