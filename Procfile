web: NIGHTCREW_HOST=0.0.0.0 nightcrew web
worker: nightcrew worker
