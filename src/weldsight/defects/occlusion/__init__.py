"""Handling of defects that the torch, flying spatter or glare occludes."""
