"""Instance optimisation of a field on the intensities inside the lungs."""
