"""Comparative designs around one image: MAD competition and local distortions."""
