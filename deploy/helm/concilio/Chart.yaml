apiVersion: v2
name: concilio
description: Councils of models for decisions that someone must later defend.
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
