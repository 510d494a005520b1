apiVersion: v2
name: quartet
description: CPU, allocation, lock and off-CPU profiles of every node
version: 0.1.0
appVersion: 0.1.0
