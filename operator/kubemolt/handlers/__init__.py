"""Thin Kopf handlers for watches and admission."""
