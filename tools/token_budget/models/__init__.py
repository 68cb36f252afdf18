"""What a model's name stands for."""
