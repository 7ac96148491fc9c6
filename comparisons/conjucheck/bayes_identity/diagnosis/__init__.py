"""What is the slip in a claim that has failed?"""
