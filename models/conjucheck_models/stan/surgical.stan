// A logistic model with a random intercept for each of 12 groups. The sampler sees those non-centred.
data {
  array[12] int<lower=0> deaths, operations;
  real<lower=0> scale;
}
parameters {
  real<lower=0> sigma;
  real mu;
  vector<offset=mu, multiplier=sigma>[12] theta;
}
model {
  target += normal_lpdf(sigma | 0, 1) + log2();
  target += normal_lpdf(mu | 0, scale);
  target += normal_lpdf(theta | mu, sigma);
  target += binomial_logit_lpmf(deaths | operations, theta);
}
