apiVersion: v2
name: quartet
description: CPU, allocation, lock and off-CPU profiles of every node
version: 0.2.0
appVersion: 0.2.0
