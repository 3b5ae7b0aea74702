apiVersion: v2
name: addon
description: An awkward add-on. It takes no Secret name, and its own webhook must admit its worker's pod.
version: 0.1.0
