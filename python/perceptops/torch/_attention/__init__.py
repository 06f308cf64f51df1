"""Puts our deformable attention into other people's layers."""
