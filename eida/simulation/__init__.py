"""The batched 2D training environment. Import its Gymnasium and SB3 adapters from their modules."""
