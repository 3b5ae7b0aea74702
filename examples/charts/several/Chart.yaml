apiVersion: v2
name: several
description: Three admission webhooks in two Deployments, each with a Secret that someone else fills.
version: 0.1.0
