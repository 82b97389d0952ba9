apiVersion: v2
name: move
version: 1.0.0
