"""Each module puts the company's data into one application, while the image is built."""
