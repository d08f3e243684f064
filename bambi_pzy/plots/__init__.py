"""Plots. Each takes ``ax=``, returns Matplotlib axes and follows the active style."""
